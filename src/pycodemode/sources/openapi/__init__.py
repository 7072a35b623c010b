"""A REST API's operations as tools, from its OpenAPI document."""

from pycodemode.sources.openapi.source import OpenApi

__all__ = ["OpenApi"]
