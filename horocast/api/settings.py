"""A `Graph`'s keyword arguments as settings."""

import os
from dataclasses import fields
from typing import Any, get_args

import numpy as np

from horocast.streams.errors import HorocastError
from horocast.streams.settings import GROUPS, Settings

SETTINGS = {spec.name: spec.type for group in GROUPS for spec in fields(group)}


def settings_of(values: dict[str, Any]) -> Settings:
    for name, value in values.items():
        if name not in SETTINGS:
            raise HorocastError(f"there is no setting {name!r}; there are {', '.join(SETTINGS)}")
        kinds = get_args(SETTINGS[name]) or (SETTINGS[name],)
        if isinstance(value, np.generic):
            value = value.item()
        if str in kinds and (isinstance(value, os.PathLike) or type(value) in (int, float)):
            value = str(value)
        if type(value) not in kinds and not (float in kinds and type(value) is int):
            raise HorocastError(f"{name} must be {kinds[0].__name__}, not {value!r}")
        values[name] = value
    return Settings.of(**values)
