from tests.agent.provider import provider  # noqa: F401
