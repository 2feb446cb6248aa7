"""Every public call, in each library and at ten times the size, on shapes not tuned for."""
