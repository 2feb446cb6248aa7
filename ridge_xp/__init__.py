"""Ridge regression with statistical inference, on NumPy, JAX, CuPy and PyTorch."""

import lazy_loader

__version__ = "0.2.0"

# Each name in __init__.pyi loads on first use, as some bring in scikit-learn or matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "plot"]  # `import *` must work without matplotlib.
