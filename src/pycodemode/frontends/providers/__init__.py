"""`exec` in each provider's own format. Definitions and messages are plain data, so no SDK is imported."""

from pycodemode.frontends.providers.anthropic import AnthropicTool
from pycodemode.frontends.providers.base import ModelCall, ProviderTool
from pycodemode.frontends.providers.gemini import GeminiTool
from pycodemode.frontends.providers.openai import OpenAIChatTool, OpenAIResponsesTool

__all__ = ["AnthropicTool", "GeminiTool", "ModelCall", "OpenAIChatTool", "OpenAIResponsesTool", "ProviderTool"]
