from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse


class ChallengeState(models.TextChoices):
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"


class Challenge(models.Model):
    """Reach the profit target before the loss limit. Amounts are whole dollars."""

    TARGET = 1000
    NEAR_TARGET = 700
    LOSS_LIMIT = -500

    trader = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="challenges")
    profit = models.IntegerField(default=0)
    came_near = models.BooleanField(default=False)
    state = models.CharField(max_length=7, choices=ChallengeState, default=ChallengeState.RUNNING)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["trader"], condition=Q(state=ChallengeState.RUNNING), name="one_running_challenge"
            ),
        )

    def __str__(self) -> str:
        return f"Challenge {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("challenges")

    @property
    def percent(self) -> int:
        return 100 * self.profit // self.TARGET


class Trade(models.Model):
    challenge = models.ForeignKey(Challenge, models.CASCADE, related_name="trades")
    profit = models.IntegerField()
