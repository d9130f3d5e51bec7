"""Large constants that live in a safetensors file, and the module's references to them."""
