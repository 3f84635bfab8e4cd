"""Feed JAX. Padding gives every batch one shape, so the step is compiled once."""

from pathlib import Path

import jax
import jax.numpy as jnp

import unspool

DATA = Path(__file__).parent.parent / "samples" / "reviews.tfrecord"


def loss(weights: jax.Array, batch: dict) -> jax.Array:
    errors = batch["embedding"] @ weights[1:] + weights[0] - batch["rating"]
    return jnp.mean(errors**2, where=batch["__valid__"])


@jax.jit
def step(weights: jax.Array, batch: dict) -> tuple[jax.Array, jax.Array]:
    value, gradient = jax.value_and_grad(loss)(weights, batch)
    return weights - 0.02 * gradient, value


data = unspool.open(DATA, ["embedding", "rating"])
loader = unspool.Loader(data, 32, last="pad", transform=lambda batch, _: jax.device_put(batch))
weights = jnp.zeros(9)
for epoch in range(8):
    for batch in loader:
        weights, value = step(weights, batch)
    print(f"epoch {epoch}, loss {value:.3f}")
