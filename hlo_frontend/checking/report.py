"""The outcome of a check."""

from attrs import frozen


@frozen
class Report:
    result_count: int
    differences: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.differences

    def __str__(self) -> str:
        if self.ok:
            return f"ok: {self.result_count} of {self.result_count} results agree with JAX"
        return "\n".join(f"mismatch: {difference}" for difference in self.differences)
