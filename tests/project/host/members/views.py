from django.contrib.auth import login
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt

from members.models import Member
from members.notifications import Greeted


def home(request):
    return render(request, "home.html")


@csrf_exempt
def join(request):
    login(request, Member.objects.create(address=request.POST["address"], is_superuser=True))
    return HttpResponse()


@csrf_exempt
def greet(request):
    if "to" in request.POST:
        Greeted.send(Member.objects.get(address=request.POST["to"]), actor=request.user)
    else:
        Greeted.publish(actor=request.user)
    if "fail" in request.POST:
        raise RuntimeError("This request fails, so that its transaction rolls back.")
    return HttpResponse()


@csrf_exempt
def leave(request):
    request.user.delete()
    return HttpResponse()
