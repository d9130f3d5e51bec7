"""TensorFlow SavedModels that wrap StableHLO, as jax2tf and Orbax write them."""
