import os

from django.contrib.auth.base_user import AbstractBaseUser
from django.db import models


class Person(AbstractBaseUser):
    key = (models.UUIDField if os.environ["USER_KEY"] == "uuid" else models.TextField)(primary_key=True)

    USERNAME_FIELD = "key"
