"""A user's function as the source of a contract's rows."""

import inspect
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import dagster as dg
import pydantic

from lakelogic_dagster.orchestration.options import Choices

FULL_REFRESH = "full_refresh"
REFRESH_MEANING = "Rebuild the table, or this partition of it, from all of its input."
_CONFIG = "config"
_RESOURCE: Any = dg.ResourceParam[Any]  # type: ignore[misc]


@dataclass(frozen=True)
class FrameFunction:
    """What `@contract_asset` was given."""

    function: Callable[..., Any]
    ins: Mapping[str, dg.AssetIn] = field(default_factory=dict)
    deps: Sequence[dg.AssetDep] = ()
    config_schema: Mapping[str, Any] = field(default_factory=dict)
    required_resource_keys: Collection[str] = ()
    partitions_def: dg.PartitionsDefinition | None = None
    options: Choices = field(default_factory=Choices)

    @cached_property
    def _as_asset(self) -> dg.AssetsDefinition:
        """Dagster tells the arguments that are assets from those that are config or resources."""
        return dg.asset(name="function", ins=self.ins)(self._with_signature(lambda: None, self._parameters))

    @property
    def arguments(self) -> list[dg.AssetDep]:
        return [dep for spec in self._as_asset.specs for dep in spec.deps]

    @property
    def place(self) -> tuple[Path | None, int | None]:
        """Its file and line. One from a notebook or a prompt has no file."""
        code = inspect.unwrap(self.function).__code__
        file = Path(code.co_filename)
        return (file.absolute(), code.co_firstlineno) if file.is_file() else (None, None)

    @property
    def text(self) -> str:
        try:
            return inspect.getsource(self.function)
        except OSError:
            return ""

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        hints = typing.get_type_hints(self.function, include_extras=True)
        return {
            name: one.replace(annotation=hints.get(name, one.empty))
            for name, one in inspect.signature(self.function).parameters.items()
        }

    @property
    def _context_name(self) -> str | None:
        first = next(iter(self._parameters), None)
        return first if first in ("context", "_context", "context_", "_") else None

    @property
    def has_config_class(self) -> bool:
        return _CONFIG in self._parameters

    def as_op(self, body: Callable[..., Any], resource_keys: Collection[str]) -> Callable[..., Any]:
        """`body`, with the signature by which Dagster hands it the function's config, assets and resources.

        An op names its resources as arguments or as keys, never both, so `resource_keys` are arguments too.
        """
        parameter = inspect.Parameter
        own = {name: one for name, one in self._parameters.items() if name != self._context_name}
        if self.has_config_class:
            own[_CONFIG] = own[_CONFIG].replace(annotation=_with_full_refresh(own[_CONFIG].annotation))
        others = sorted({*resource_keys, *self.required_resource_keys}.difference(own))
        for key in others:
            own[key] = parameter(key, parameter.KEYWORD_ONLY, annotation=_RESOURCE)
        every = {"context": parameter("context", parameter.POSITIONAL_OR_KEYWORD), **own}

        def op(context: dg.AssetExecutionContext, **given: Any) -> Any:
            yield from body(context, **{name: one for name, one in given.items() if name not in others})

        return self._with_signature(op, dict(sorted(every.items(), key=lambda pair: pair[1].kind)))

    def call(self, context: dg.AssetExecutionContext, given: Mapping[str, Any]) -> Any:
        return self.function(*([context] if self._context_name else []), **given)

    @staticmethod
    def _with_signature(body: Any, parameters: Mapping[str, inspect.Parameter]) -> Callable[..., Any]:
        body.__signature__ = inspect.Signature(list(parameters.values()))
        body.__annotations__ = {
            name: one.annotation for name, one in parameters.items() if one.annotation is not one.empty
        }
        return typing.cast(Callable[..., Any], body)


def _with_full_refresh(config: Any) -> type[dg.Config]:
    if not (isinstance(config, type) and issubclass(config, dg.Config)):
        raise dg.DagsterInvalidDefinitionError("annotate the argument 'config' with a subclass of Config")
    if FULL_REFRESH in config.model_fields:
        return config
    flag: Any = (bool, pydantic.Field(default=False, description=REFRESH_MEANING))
    return pydantic.create_model(config.__name__, __base__=config, **{FULL_REFRESH: flag})
