"""The app as a Ray Serve deployment. Each replica is a whole host, with its own confined workers."""

from collections.abc import Callable
from typing import Any

from pycodemode.errors import missing_extra
from pycodemode.frontends.server.app import DRAIN_SECONDS, HttpApp
from pycodemode.frontends.server.tool import WAIT_SECONDS

# A request mostly waits for tools, so a replica takes many at once. Ray's own defaults are 2 and 5.
TARGET_REQUESTS = 32
MAX_REQUESTS = 64
# Ray kills a replica that takes longer to stop: first its requests have to end, then the app drains.
STOP_SECONDS = WAIT_SECONDS + DRAIN_SECONDS + 10


def deployment(make_app: Callable[[], HttpApp], **options: Any) -> Any:
    """An application for `serve.run`. Every replica calls `make_app`, and all must be given the same state.

    `options` are those of `serve.deployment`. By default it scales between 1 and 16 replicas.
    """
    try:
        from ray import serve
    except ImportError:
        raise missing_extra("ray", "Serving on Ray") from None

    def build() -> HttpApp:
        """Ray calls a plain function in the replica, but would take any other callable for the app itself."""
        return make_app()

    defaults: dict[str, Any] = {
        "name": "pycodemode",
        "max_ongoing_requests": MAX_REQUESTS,
        "graceful_shutdown_timeout_s": STOP_SECONDS,
    }
    if "num_replicas" not in options:
        scaling = {"min_replicas": 1, "max_replicas": 16, "target_ongoing_requests": TARGET_REQUESTS}
        defaults["autoscaling_config"] = scaling
    return serve.deployment(**defaults | options)(serve.ingress(build)()).bind()
