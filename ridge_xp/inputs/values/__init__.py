"""Single arguments as arrays, with their names and labels."""
