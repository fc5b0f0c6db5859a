from notifications import Inbox, receive_email
from tests.support.replying import answer, new_mails
from tests.support.types.conversations import replies


def test_reply_runs_once_and_marks_the_notification_read(ana, sent):
    raw = bytes(answer(sent))
    assert [receive_email(raw), receive_email(raw)] == ["accepted", "repeated"]
    assert (replies(), Inbox(ana).unread_count, new_mails()) == (["ana: Friday is fine."], 0, [])


def test_refusal_is_mailed_once(ana, sent):
    raw = bytes(answer(sent, "forbidden"))
    assert [receive_email(raw), receive_email(raw)] == ["refused", "repeated"]
    [notice] = new_mails()
    assert (notice.to, notice.reply_to) == ([ana.email], [])
    assert "That word is not allowed here." in notice.body
