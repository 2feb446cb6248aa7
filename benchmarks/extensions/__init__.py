"""The models beyond plain ridge, each beside its fastest peer. A module is a group."""
