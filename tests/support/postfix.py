"""A private instance of Postfix on loopback. Needs no pytest or Django, but root, as Postfix starts for no other user.

with Postfix() as server:                               # `server.url` is an EMAIL_URL
    server.recipients["ana@example.com"] = "REJECT"     # an action of access(5), such as "450 4.7.1 Later"
    ...
    server.delivered()

`clients` and `senders` are checked at RCPT too, and `after_data` by the client's address after the final dot.
Every mailbox at example.com exists unless its name starts with "unknown". Other domains are refused as relaying.
With `Postfix(pipe=[program, argument, …])`, mail to in.example.com goes to that command's standard input, with the
recipient as one more argument. `server.piped` lists each finished run.
"""

import os
import shutil
import socketserver
import subprocess
import tempfile
from base64 import b64decode
from email import message_from_bytes, policy
from pathlib import Path
from threading import Thread

from tests.support.processes import ROOT, Process, free_port, output_of
from tests.support.servers import require_program
from tests.support.waiting import wait_until

CLIENT = "127.0.0.1"
OWNER = "postfix"
MAILBOX_OWNER = 65534  # nobody
# In the order in which a mail passes them, so that one that moves during a search is still found.
QUEUES = ("incoming", "active", "deferred")

MAIN_CF = """\
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = /dev/stdout
myhostname = mail.example.com
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
smtpd_peername_lookup = no
mydestination =
alias_maps =
default_transport = error
relay_transport = error

virtual_mailbox_domains = example.com
virtual_mailbox_base = {folder}/mail
virtual_mailbox_maps = regexp:{folder}/mailboxes
virtual_uid_maps = static:{mailbox_owner}
virtual_gid_maps = static:{mailbox_owner}

smtpd_relay_restrictions = reject_unauth_destination
smtpd_client_restrictions = check_client_access {tables}:clients
smtpd_sender_restrictions = check_sender_access {tables}:senders
smtpd_recipient_restrictions = check_recipient_access {tables}:recipients
smtpd_end_of_data_restrictions = check_client_access {tables}:after_data

# These only slow a client down. It is still cut off after 20 errors.
smtpd_error_sleep_time = 0
in_flow_delay = 0
"""

# As docs/replies.md sets it up. A deferred mail is tried again after 3 seconds: any sooner, and Postfix may find
# it still locked, and wait a minute.
PIPE_MAIN_CF = """\
relay_domains = in.example.com
transport_maps = inline:{ in.example.com=belfry }
belfry_destination_recipient_limit = 1
minimal_backoff_time = 3s
maximal_backoff_time = 3s
queue_run_delay = 1s
fast_flush_domains =
"""
PIPE_MASTER_CF = """\
belfry unix - n n - 4 pipe
  flags=R null_sender= user=nobody argv=/bin/bash {folder}/pipe ${{recipient}}
"""
# Postfix runs no command as root, and another user may be unable to read the checkout or the database. So its command
# is this script, which has the test's process run the real one, and ends with the same status.
PIPE_SCRIPT = """\
exec 3<>/dev/tcp/127.0.0.1/{port} || exit 75
{{ echo "$1"; base64 --wrap=0; echo; }} >&3
read -r status <&3
exit "${{status:-75}}"
"""

# With no SMTP client among the services, no mail can leave the machine.
MASTER_CF = """\
127.0.0.1:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
error unix - - n - - error
retry unix - - n - - error
virtual unix - n n - - virtual
anvil unix - - n - 1 anvil
postlog unix-dgram n - n - 1 postlogd
"""


class Lookups(socketserver.StreamRequestHandler):
    """Answers as socketmap_table(5) says. Unlike a change to a file, a change here reaches open connections."""

    def handle(self):
        while length := b"".join(iter(lambda: self.rfile.read(1).strip(b":"), b"")):
            table, key = self.rfile.read(int(length) + 1)[:-1].decode().split(" ", 1)
            action = self.server.tables[table].get(key)
            answer = (f"OK {action}" if action else "NOTFOUND ").encode()
            self.wfile.write(b"%d:%s," % (len(answer), answer))


class Pipe(socketserver.StreamRequestHandler):
    def handle(self):
        recipient, mail = self.rfile.readline().decode().strip(), b64decode(self.rfile.readline())
        run = subprocess.run([*self.server.command, recipient], input=mail, capture_output=True, cwd=ROOT)
        self.server.runs.append(run)
        self.wfile.write(b"%d\n" % run.returncode)


def serving(handler, **attributes):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler)
    vars(server).update(attributes, daemon_threads=True)
    Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    return server


class Postfix(Process):
    def __init__(self, pipe=()):
        self.folder, port = Path(tempfile.mkdtemp(prefix="belfry-postfix-")), free_port()
        self.url = f"smtp://127.0.0.1:{port}"
        self.tables = {name: {} for name in ("clients", "senders", "recipients", "after_data")}
        self.clients, self.senders, self.recipients, self.after_data = self.tables.values()
        self.lookups, self.piped = serving(Lookups, tables=self.tables), []
        self.pipe = serving(Pipe, command=pipe, runs=self.piped) if pipe else None
        self.make_folders()
        self.write_settings(port)
        daemons = output_of([require_program("postfix"), "-dh", "daemon_directory"]).strip()
        # The `postfix` command would detach it, and wants the system's own instance to be configured.
        super().__init__([Path(daemons, "master"), "-c", self.folder, "-s"], cwd=self.folder, port=port)

    def make_folders(self):
        self.folder.chmod(0o755)
        for name in ("queue", "queue/pid", "mail"):
            (self.folder / name).mkdir()
            (self.folder / name).chmod(0o755)
        shutil.chown(self.folder / "mail", MAILBOX_OWNER)
        queues = (*QUEUES, "bounce", "defer", "trace", "corrupt", "hold", "private", "public")
        for name in ("data", *(f"queue/{queue}" for queue in queues)):
            (self.folder / name).mkdir(0o700)
            shutil.chown(self.folder / name, OWNER)

    def write_settings(self, port):
        tables = f"socketmap:inet:127.0.0.1:{self.lookups.server_address[1]}"
        files = {
            "main.cf": MAIN_CF.format(folder=self.folder, tables=tables, mailbox_owner=MAILBOX_OWNER),
            "master.cf": MASTER_CF.format(port=port),
            "mailboxes": "!/^unknown/ all/\n",
        }
        if self.pipe:
            files["pipe"] = PIPE_SCRIPT.format(port=self.pipe.server_address[1])
            files["main.cf"] += PIPE_MAIN_CF
            files["master.cf"] += PIPE_MASTER_CF.format(folder=self.folder)
        for name, text in files.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o644)
            # Postfix waits for a configuration file that has only just been written.
            os.utime(self.folder / name, (0, 0))

    def delivered(self):
        """List the recipient of each mail that was accepted, sorted, once all are in the mailbox."""
        return sorted(
            message_from_bytes(file.read_bytes(), policy=policy.default)["Delivered-To"]
            for file in self.mail_files()
        )

    def mail_files(self):
        wait_until(self.has_empty_queue)
        return list((self.folder / "mail/all/new").glob("*"))

    def has_empty_queue(self):
        return not any(files for name in QUEUES for _, _, files in os.walk(self.folder / "queue" / name))

    def accept_all(self):
        for table in self.tables.values():
            table.clear()

    def reset(self):
        self.accept_all()
        for file in self.mail_files():
            file.unlink()

    def close(self):
        super().close()
        for server in filter(None, [self.lookups, self.pipe]):
            server.shutdown()
            server.server_close()
        shutil.rmtree(self.folder, ignore_errors=True)
