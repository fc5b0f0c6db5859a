from django.apps import AppConfig


class HostConfig(AppConfig):
    name = "benchmarks.host"

    def ready(self) -> None:
        # Otherwise each new process imports it in its first timed write, which a running site has behind it.
        import channels_redis.pubsub  # noqa: F401
