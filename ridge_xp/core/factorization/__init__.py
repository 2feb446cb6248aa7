"""The spectral algebra. Whatever is built from its operations has the right derivatives."""
