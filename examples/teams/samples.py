"""Loaded by `manage.py load_samples`, after the site's sample accounts."""

from accounts.models import User
from examples.teams import workspaces
from examples.teams.models import Expense, Role, Workspace
from examples.teams.notifications import ask_for_approval

WORKSPACES = {
    "Sample Foundry": {"ana": Role.ADMIN, "ben": Role.APPROVER, "cleo": Role.APPROVER},
    "Sample Studio": {"ben": Role.ADMIN, "ana": Role.APPROVER, "cleo": Role.MEMBER},
}


def load() -> None:
    found = User.objects.filter(username__in=["sample-ana", "sample-ben", "sample-cleo"])
    people = {user.username.removeprefix("sample-"): user for user in found}
    if len(people) < 3 or Workspace.objects.filter(slug__startswith="sample-").exists():
        return
    ben, cleo = people["ben"], people["cleo"]
    foundry, studio = (
        Workspace.objects.create(name=name, slug=name.lower().replace(" ", "-"), escalate_after=2)
        for name in WORKSPACES
    )
    for workspace in (foundry, studio):
        for name, role in WORKSPACES[workspace.name].items():
            workspace.memberships.create(user=people[name], role=role)
    workspaces.configure(foundry, color="#b4530a")
    workspaces.post_update(foundry, ben, "A sample update: the new bell is cast on Friday.")
    ask_for_approval(Expense(workspace=studio, requester=cleo, title="Sample paint and brushes", amount=85))
