"""Flags, each also a HOROCAST_* variable and a key in a TOML file."""

import tomllib
from collections.abc import Callable, Iterable
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import FORMATS, TIME_UNITS, Mapping
from horocast.streams.events.registry_settings import RegistrySettings
from horocast.streams.settings import flag, pick

F = TypeVar("F", bound=Callable[..., Any])

TOPIC_KEYS = ("field", "set", "where", "format", "time_unit", "date_format")


def option(name: str, **details: Any) -> Callable[[F], F]:
    variable = "HOROCAST_" + name.split("/")[0].lstrip("-").replace("-", "_").upper()
    if name == "--interval":
        default = details.get("default")
        details |= {"multiple": True, "default": default and [default], "callback": _only_one}
        details = {key: value for key, value in details.items() if value is not None}
    return click.option(name, envvar=variable, show_default=True, **details)


def _only_one(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str | None:
    if len(set(given)) > 1:
        raise HorocastError(
            f"--interval is given as both {given[0]} and {given[-1]}, but a graph has one;"
            " run a graph for each"
        )
    return given[0] if given else None


def stack(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def settings_options(*groups: Any, only: Iterable[str] = (), **defaults: Any) -> Callable[[F], F]:
    """A flag for each field of these dataclasses."""
    options: list[Callable[[Any], Any]] = []
    for spec in (spec for group in groups for spec in fields(group)):
        if only and spec.name not in only:
            continue
        kind = (get_args(spec.type) or (spec.type,))[0]
        choices, default = spec.metadata.get("choices"), defaults.get(spec.name, spec.default)
        details = {"required": True} if default is MISSING else {"default": default}
        details |= (
            {"is_flag": True}
            if kind is bool
            else {"type": click.Choice(choices) if choices else kind}
        )
        options.append(option(flag(spec.name), help=spec.metadata["help"], **details))
    return stack(*options)


def _load_config(context: click.Context, _: click.Parameter, path: str | None) -> None:
    if path is None:
        return
    try:
        config = _underscored(tomllib.loads(Path(path).read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        raise HorocastError(f"--config {path}: {error}") from None
    context.meta["topics"] = config.pop("topics", {})
    parameters = {parameter.name: parameter for parameter in context.command.params}
    if strange := config.keys() - parameters.keys():
        # One file may serve several commands, but a misspelt key must not pass unseen.
        root = context.find_root()
        assert isinstance(root.command, click.Group)
        commands = (root.command.get_command(root, n) for n in root.command.list_commands(root))
        strange -= {p.name for command in commands if command for p in command.params}
    if strange:
        raise HorocastError(f"--config {path}: no flag is called {min(strange)}")
    context.default_map = {
        name: _listed(value) if parameters[name].multiple else value
        for name, value in config.items()
        if name in parameters
    }


def _underscored(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _listed(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [f"{key}={item}" for key, item in value.items()]
    return value if isinstance(value, list) else [value]


config_option: Callable[[Any], Any] = option(
    "--config",
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=_load_config,
    help="A TOML file whose keys are these flags' names.",
)


class _Condition(click.types.StringParamType):
    envvar_list_splitter = ";"  # a value may hold spaces


mapping_options: Callable[[Any], Any] = stack(
    option(
        "--field",
        multiple=True,
        metavar="NAME=PATH",
        help="Read an event's field from a column name, a column number or a path.",
    ),
    option("--set", multiple=True, metavar="NAME=VALUE", help="Give every event this value."),
    option(
        "--where",
        multiple=True,
        type=_Condition(),
        metavar="PATH=VALUE,...",
        help="Learn only the events with one of these values; with != only the others.",
    ),
    option(
        "--time-unit",
        type=click.Choice(TIME_UNITS),
        help="The unit of numeric times, if their size does not tell.",
    ),
    option("--date-format", help="How dates are spelled, as for strptime: %d/%m/%Y."),
)

format_option: Callable[[Any], Any] = stack(
    option(
        "--format", type=click.Choice(FORMATS), default="json", help="What the topics' records are."
    ),
    settings_options(RegistrySettings),
)


def mapping_of(values: dict[str, Any], foreign: bool = False) -> Mapping:
    """From the values of `mapping_options`."""
    return Mapping(
        _pairs(values.get("field", ()), "--field"),
        _pairs(values.get("set", ()), "--set"),
        values.get("format", "json"),
        values.get("time_unit"),
        values.get("date_format"),
        foreign,
        tuple(map(str, values.get("where") or ())),
        pick(RegistrySettings, values),
    )


def topic_mappings(names: Iterable[str], values: dict[str, Any]) -> dict[str, Mapping]:
    """Existing topics: those named, by the flags, and those with a table in the TOML file."""
    mappings = {name: mapping_of(values, foreign=True) for name in names}
    tables = click.get_current_context().meta.get("topics", {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise HorocastError('--config: give each topic a table, as in [topics."orders"]')
    for name, table in tables.items():
        table = _underscored(table)
        if strange := table.keys() - set(TOPIC_KEYS):
            keys = ", ".join(TOPIC_KEYS)
            raise HorocastError(f'--config: [topics."{name}"] takes {keys}, not {min(strange)}')
        table |= {key: _listed(table.get(key, [])) for key in ("field", "set", "where")}
        own = {*_pairs(table["field"], "--field"), *_pairs(table["set"], "--set")}
        for key in ("field", "set"):
            above = _pairs(values.get(key, ()), flag(key))
            table[key] += _listed({field: above[field] for field in above.keys() - own})
        mappings[name] = mapping_of(vars(pick(RegistrySettings, values)) | table, foreign=True)
    return mappings


def _pairs(items: Iterable[str], name: str) -> dict[str, str]:
    pairs = {}
    for item in items:
        key, _, value = str(item).partition("=")
        if not value:
            raise HorocastError(f"{name} takes NAME=VALUE, not {item!r}")
        pairs[key.strip()] = value
    return pairs
