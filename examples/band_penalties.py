"""One penalty for each band of features, tuned by the gradient of the leave-one-out score.

The data is simulated: the first band matters, the second a little, and the third not at all.
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

import ridge_xp as rx

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
band = np.repeat([0, 1, 2], 20)
X = rng.normal(size=(120, 60))
y = X @ rng.normal(scale=np.array([1, 0.2, 0])[band]) + rng.normal(size=120)


@jax.jit
@jax.value_and_grad
def loss(log_penalties):
    return rx.select(X, y, [1.0], penalty_factor=jnp.exp(log_penalties)[band]).scores[0]


single = rx.select(X, y)
tuned = minimize(loss, np.full(3, np.log(single.alpha)), jac=True, bounds=[(-5, 12)] * 3)
print(f"One penalty, {single.alpha:.3g}: leave-one-out error {single.scores.min():.3f}")
penalties = ", ".join(f"{value:.3g}" for value in np.exp(tuned.x))
print(f"A penalty for each band, {penalties}: leave-one-out error {tuned.fun:.3f}")
