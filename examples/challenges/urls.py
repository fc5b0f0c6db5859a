from django.urls import path

from examples.challenges import views

urlpatterns = [path("examples/challenges", views.page, name="challenges")]
