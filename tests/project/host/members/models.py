import uuid

from django.contrib.auth.models import AbstractBaseUser, PermissionsMixin
from django.db import models


class Member(AbstractBaseUser, PermissionsMixin):
    """No `username`, `email`, name or `is_active` column, and a UUID key that is not called `id`."""

    code = models.UUIDField(primary_key=True, default=uuid.uuid4)
    address = models.EmailField(unique=True)

    USERNAME_FIELD = "address"
    is_staff = True
