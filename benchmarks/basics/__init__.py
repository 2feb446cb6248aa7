"""Plain ridge: fits, inference and selection, from each source of rows. A module is a group."""
