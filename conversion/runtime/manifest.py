"""What a library says about itself, as JSON in a section of its own."""

import json
from typing import Any, NamedTuple

from conversion.runtime.abi import ABI_VERSION
from conversion.runtime.signature import ArraySpec, Signature


class Manifest(NamedTuple):
    name: str  # the prefix of its symbols
    triple: str
    cpu: str
    signature: Signature

    def text(self) -> str:
        signature = self.signature
        return json.dumps({
            "abi": ABI_VERSION, "name": self.name, "triple": self.triple, "cpu": self.cpu,
            "function": signature.name,
            "arguments": [spec._asdict() for spec in signature.arguments],
            "results": [spec._asdict() for spec in signature.results],
        })  # fmt: skip

    @staticmethod
    def read(text: bytes) -> "Manifest":
        """Parses a manifest. Raises ValueError, with the reason."""
        try:
            fields = json.loads(text)
            if (version := fields["abi"]) <= ABI_VERSION:
                sides = (tuple(map(_spec, fields[side])) for side in ("arguments", "results"))
                signature = Signature(fields["function"], *sides)
                return Manifest(fields["name"], fields["triple"], fields["cpu"], signature)
        except (ValueError, KeyError, TypeError):
            raise ValueError("its manifest is damaged") from None
        raise ValueError(
            f"it has version {version} of the ABI, and this release knows {ABI_VERSION}; upgrade"
        )


def _spec(fields: dict[str, Any]) -> ArraySpec:
    return ArraySpec(**fields)._replace(shape=tuple(fields["shape"]))
