"""Tuned choices, as `config=` takes them. docs/tuning.md defines their file."""

import operator
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from tilery import _core

Path = str | os.PathLike[str]


class Choice(NamedTuple):
    """A size or strategy that only bears on speed."""

    value: int
    modelled: int  # The value without tuning.
    options: tuple[int, ...]
    reason: str  # For the modelled value.
    tuned: bool
    line: int | None

    def __str__(self) -> str:
        place = f" at line {self.line}" if self.line else ""
        model = f", where the model has {self.modelled}" if self.value != self.modelled else ""
        return f"{self.value}{place}{model}: {self.reason}"


class Config:
    """Tuned choices for any number of kernels, targets and size classes. `Config()` has none; `a | b` has both's."""

    def __init__(self) -> None:
        self._native = _core.Config()

    @staticmethod
    def _of(native: _core.Config) -> "Config":
        config = Config()
        config._native = native
        return config

    @staticmethod
    def load(path: Path) -> "Config":
        return Config._of(_core.Config.load(os.fsencode(path)))

    @staticmethod
    def from_json(text: str) -> "Config":
        return Config._of(_core.Config.from_json(text))

    def save(self, path: Path) -> None:
        """Adds these entries to the file. It keeps those that it has for other kernels, targets and sizes."""
        self._native.save(os.fsencode(path))

    def to_json(self) -> str:
        return self._native.to_json()

    @property
    def entries(self) -> list[dict[str, Any]]:
        """Copies, in their stored form."""
        import json

        return list(json.loads(self.to_json())["entries"])

    def __or__(self, newer: "Config") -> "Config":
        return Config._of(self._native.merged(newer._native)) if isinstance(newer, Config) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return self.to_json() == other.to_json() if isinstance(other, Config) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __reduce__(self) -> tuple[Any, ...]:
        return Config.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        kernels = [entry["kernel"] for entry in self.entries]
        return f"<tilery.Config for {', '.join(dict.fromkeys(kernels)) or 'no kernel'}>"


ConfigLike = Config | Path | Mapping[str, int]


def tunings_for(kernel: str, config: ConfigLike | None) -> _core.Tunings:
    if config is None:
        return _core.Tunings(kernel, None, {})
    if isinstance(config, str | os.PathLike):
        config = Config.load(config)
    if isinstance(config, Config):
        return _core.Tunings(kernel, config._native, {})
    if not isinstance(config, Mapping):
        raise TypeError(
            f"config is {config!r}. Give what tune returned, the path of a saved one, or a dict of choices."
        )
    for name, value in config.items():
        if not isinstance(name, str) or not hasattr(value, "__index__") or abs(operator.index(value)) >= 2**63:
            raise TypeError(f"config has {name!r}: {value!r}. A dict gives an integer for each choice that it names.")
    return _core.Tunings(kernel, _core.Config(), {name: operator.index(value) for name, value in config.items()})
