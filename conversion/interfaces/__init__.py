"""The base classes and checks that ops of several dialects share. It defines no op itself."""
