from urllib.parse import urldefrag

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from accounts.models import User
from accounts.returning import keeps_draft, posted_or_draft, redirect_to_next, say_outdated
from accounts.views import SignedInRequest
from social import activities, comments, follows, mentions, people, signals
from social.forms import ActivityForm, CommentForm
from social.models import Activity, FollowState, Visibility
from social.paging import Page, Rows, list_query, page_of


def _page_of_activities(rows: Rows[Activity], request: HttpRequest) -> Page[Activity]:
    page = page_of(rows, request)
    comments.count_on(page.items)
    return page


@require_safe
def feed(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return render(request, "welcome.html")
    page = _page_of_activities(activities.feed_of(request.user), request)
    form = ActivityForm(posted_or_draft(request, reverse("new-activity")))
    return render(request, "social/feed.html", {"page": page, "form": form})


@require_safe
@login_required
def find_people(request: SignedInRequest) -> HttpResponse:
    query = list_query(request)["q"]
    page = page_of(people.find_people(request.user, query), request)
    return render(request, "social/people.html", {"page": page, "query": query})


@require_safe
def profile(request: HttpRequest, username: str) -> HttpResponse:
    person = people.get_person(request.user, username)
    context = {
        "person": person,
        "is_open": people.is_open_to(request.user, person),
        "follower_count": people.count_around(person, "follower"),
        "following_count": people.count_around(person, "followed"),
        "page": _page_of_activities(activities.visible_to(request.user).filter(owner=person), request),
    }
    return render(request, "social/profile.html", context)


@require_safe
@login_required
def follow_list(request: SignedInRequest, username: str, side: str) -> HttpResponse:
    person = people.get_person(request.user, username)
    page = page_of(people.follows_around(request.user, person, side), request)
    listed = people.people_in(page.items, side)
    context = {"person": person, "side": side, "page": page, "listed": listed}
    return render(request, "social/follow_list.html", context)


@require_POST
@login_required
def follow(request: SignedInRequest, username: str) -> HttpResponse:
    person = people.get_person(request.user, username)
    new = follows.follow(request.user, person)
    if _posted_state(request) not in (None, new.state):
        return _say_what_changed(request, person)
    return redirect_to_next(request, person.get_absolute_url())


@require_POST
@login_required
def unfollow(request: SignedInRequest, username: str) -> HttpResponse:
    person = people.get_person(request.user, username)
    if not follows.unfollow(request.user, person, only=_posted_state(request)):
        return _say_what_changed(request, person)
    return redirect_to_next(request, person.get_absolute_url())


def _posted_state(request: HttpRequest) -> str | None:
    """Return the state of the follow that a button was drawn to start or to end."""
    state = request.POST.get("state")
    return state if state in FollowState.values else None


def _say_what_changed(request: SignedInRequest, person: User) -> HttpResponse:
    match request.user.following.filter(followed=person).values_list("state", flat=True).first():
        case FollowState.ACCEPTED if person.is_private:
            say_outdated(request, f"{person.name} has approved your request, so you follow them.")
        case FollowState.ACCEPTED:
            say_outdated(request, f"{person.name} has a public account now, and you follow them.")
        case FollowState.PENDING:
            say_outdated(
                request, f"{person.name} has a private account, and your request waits for an answer."
            )
        case _:
            say_outdated(request, f"You do not follow {person.name}, and no request is waiting.")
    back = redirect_to_next(request, person.get_absolute_url())
    back["Location"] = urldefrag(back["Location"]).url  # The person's row may be far below the message.
    return back


@require_POST
@login_required
def remove_follower(request: SignedInRequest, username: str) -> HttpResponse:
    person = people.get_person(request.user, username)
    if follows.remove_follower(request.user, person):
        messages.success(request, f"{person.name} no longer follows you.")
    else:
        say_outdated(request, f"{person.name} had already stopped following you.")
    return redirect("followers", request.user.username)


@require_safe
@login_required
def follow_requests(request: SignedInRequest) -> HttpResponse:
    page = page_of(follows.requests_to(request.user), request)
    return render(request, "social/requests.html", {"page": page})


@require_POST
@login_required
def answer_request(request: SignedInRequest, id: int, approve: bool) -> HttpResponse:
    answer = follows.approve if approve else follows.reject
    if answer(request.user, id):
        messages.success(request, "Request approved." if approve else "Request rejected.")
    elif approved := request.user.followers.filter(pk=id, state=FollowState.ACCEPTED).first():
        say_outdated(request, f"That request was already approved, so {approved.follower.name} follows you.")
    else:
        say_outdated(request, "That request is no longer waiting.")
    return redirect_to_next(request, "follow-requests")


@require_safe
def activity(request: HttpRequest, id: int, comment_id: int | None = None) -> HttpResponse:
    visible = activities.visible_to(request.user).filter(pk=id)
    # Also if there is no such activity, so that the answer gives nothing away.
    if not request.user.is_authenticated and not visible.exists():
        return redirect_to_login(request.get_full_path())
    shown = get_object_or_404(visible)
    if comment_id is not None:
        return redirect(f"{comments.url_of_page(shown, comment_id)}#comment-{comment_id}")
    if request.user.is_authenticated and request.method == "GET":
        signals.activity_opened.send(type(shown), activity=shown, reader=request.user)
    form = CommentForm(posted_or_draft(request, reverse("new-comment", args=[id])))
    return _show_activity(request, shown, form)


def _show_activity(request: HttpRequest, shown: Activity, form: CommentForm) -> HttpResponse:
    page, cursor = page_of(comments.on(shown), request), list_query(request)["cursor"]
    comments.count_on([shown])
    people = mentions.people_named({name for each in page.items for name in mentions.names_in(each.text)})
    context = {
        "activity": shown,
        "comments": [(each, mentions.linked(each.text, people)) for each in reversed(page.items)],
        "earlier_url": page.next_url,
        "later_url": cursor and comments.url_of_page(shown, cursor),
        "form": form,
    }
    return render(request, "social/activity.html", context)


@keeps_draft
def new_comment(request: SignedInRequest, id: int) -> HttpResponse:
    form = CommentForm(posted_or_draft(request))
    try:
        if request.method == "POST" and form.is_valid():
            return redirect(comments.add(request.user, id, form.cleaned_data["text"]))
        shown = get_object_or_404(activities.visible_to(request.user), pk=id)
    except Http404:
        if not form.is_bound:
            raise
        # A 404 would lead home, and lose the text.
        return render(request, "social/comment_refused.html", {"text": form["text"].value()}, status=403)
    return _show_activity(request, shown, form)


@login_required
def delete_comment(request: SignedInRequest, id: int) -> HttpResponse:
    if request.method != "POST":
        doomed = get_object_or_404(comments.deletable_by(request.user), pk=id)
        return render(request, "social/comment_delete.html", {"comment": doomed})
    deleted = comments.delete(request.user, id)
    messages.success(request, "The comment is deleted.")
    parent = activities.visible_to(request.user).filter(pk=deleted.activity_id).first()
    return redirect(comments.url_of_page(parent, id) if parent else "feed")


def _may_save(request: SignedInRequest, form: ActivityForm) -> bool:
    if request.method != "POST" or not form.is_valid():
        return False
    has_gone_public = "account_was_private" in request.POST and not request.user.is_private
    if has_gone_public and form.cleaned_data["visibility"] == Visibility.PUBLIC:
        form.add_error(None, "Your account is public now, so anyone could see this. Nothing was saved yet.")
    return not form.errors


@keeps_draft
def new_activity(request: SignedInRequest) -> HttpResponse:
    form = ActivityForm(posted_or_draft(request))
    if _may_save(request, form):
        activities.create(request.user, **form.cleaned_data)
        return redirect("feed")
    return render(request, "social/activity_form.html", {"form": form})


@keeps_draft
def edit_activity(request: SignedInRequest, id: int) -> HttpResponse:
    form = ActivityForm(posted_or_draft(request), instance=get_object_or_404(request.user.activities, pk=id))
    if _may_save(request, form):
        saved = activities.edit(request.user, id, **form.changes)
        if form.was_opened_elsewhere:
            shown = saved.get_visibility_display()
            say_outdated(
                request, f"This had been opened to more people, and is “{shown}” again, as the form showed."
            )
        return redirect(saved)
    return render(request, "social/activity_form.html", {"form": form})


@login_required
def delete_activity(request: SignedInRequest, id: int) -> HttpResponse:
    if request.method == "POST":
        activities.delete(request.user, id)
        messages.success(request, "The activity is deleted.")
        return redirect("feed")
    doomed = get_object_or_404(request.user.activities, pk=id)
    return render(request, "social/activity_delete.html", {"activity": doomed})
