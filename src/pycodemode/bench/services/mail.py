"""Three mailboxes, each an account of one server. A search gives headers, and a body takes another call."""

from random import Random

from pycodemode.bench.schemas import Json, array, page_size, string
from pycodemode.bench.services.facts import DOMAINS, by_id, moment
from pycodemode.bench.services.service import Service, cursor_page, without
from pycodemode.bench.services.world import Tables, World

ACCOUNTS = ("support", "sales", "billing")
NEWSLETTER = "digest@news.example.com"
_SUBJECTS = ("Question about seats", "Cannot sign in", "Next week's call", "Export is slow", "Updated contact details")
_OPENING = "Hello, we have been using the product since the autumn and mostly it has gone well for the team."


def _seed(rng: Random) -> Tables:
    # The CRM numbers its contacts in the same way, and knows the first 80.
    senders = [f"contact-{n:03}@{DOMAINS[(n - 1) % len(DOMAINS)]}" for n in range(1, 91)]
    tables = {}
    for account, count in zip(ACCOUNTS, (130, 45, 50), strict=True):
        messages: list[Json] = []
        for n in range(1, count + 1):
            sender = rng.choice(senders[:14] if account == "support" else senders[40:])
            subject = rng.choice(_SUBJECTS)
            body = f"{_OPENING} {subject}: could you take a look and let us know by Friday? Thank you."
            if n % 11 == 0:
                sender, subject, body = NEWSLETTER, "Your weekly digest", "Five articles that you may have missed."
            elif account == "billing" and n % 4 == 0:
                subject = "Refund request"
                body = f"{_OPENING} Last month we were charged twice, so please refund ${rng.randint(20, 900)}. Thanks."
            elif (account, n) == ("sales", 17):
                subject, body = "Purchase order PO-7731", f"{_OPENING} Please confirm that you have this order."
            labels = ["inbox", "unread"] if rng.random() < 0.7 else ["inbox"]
            header = {"id": f"{account[:2]}{n:03}", "from": sender, "subject": subject, "date": moment(rng, -30)}
            messages.append({**header, "labels": labels, "body": body})
        tables[f"mail.{account}"] = by_id(sorted(messages, key=lambda row: row["date"], reverse=True))
        tables[f"sent.{account}"] = {}
        tables[f"drafts.{account}"] = {}
    return tables


service = Service("mail", _seed, ACCOUNTS)
_ID = string("The message's id")
_LETTER = {"to": string("The recipient's address"), "subject": string("The subject line"), "body": string("Plain text")}


@service.tool(
    "Search the mailbox for messages, newest first. Gives headers only. Filters combine.",
    query=string("Text in the subject or body"),
    sender=string("Only messages from this address"),
    label=string("Only messages with this label, such as inbox or unread"),
    max_results=page_size(20, 50),
    page_token=string("The token from the previous page"),
)
def search_messages(
    world: World,
    account: str,
    query: str = "",
    sender: str | None = None,
    label: str | None = None,
    max_results: int = 20,
    page_token: str | None = None,
) -> object:
    found = [
        without(row, "body")
        for row in world.rows(f"mail.{account}", **{"from": sender})
        if query.lower() in f"{row['subject']} {row['body']}".lower() and (not label or label in row["labels"])
    ]
    page, following = cursor_page(found, page_token, max_results)
    return {"messages": page, "nextPageToken": following}


@service.tool("Read one message in full, with its body.", id=_ID)
def get_message(world: World, account: str, id: str) -> object:
    return world.get(f"mail.{account}", id)


@service.tool("Send an email from this mailbox.", **_LETTER)
def send_message(world: World, account: str, to: str, subject: str, body: str) -> object:
    sent = world.create(f"sent.{account}", world.new_id("out"), to=to, subject=subject, body=body)
    return {"id": sent["id"], "status": "sent"}


@service.tool("Save a draft without sending it.", **_LETTER)
def create_draft(world: World, account: str, to: str, subject: str, body: str) -> object:
    draft = world.create(f"drafts.{account}", world.new_id("draft"), to=to, subject=subject, body=body)
    return {"id": draft["id"], "status": "draft"}


@service.tool(
    "Add labels to messages or remove them. To archive a message, remove its inbox label.",
    ids=array("The messages' ids", string()),
    add=array("Labels to add", string()),
    remove=array("Labels to remove", string()),
)
def modify_labels(
    world: World, account: str, ids: list[str], add: list[str] | None = None, remove: list[str] | None = None
) -> object:
    for row in [world.get(f"mail.{account}", id) for id in ids]:
        world.update(f"mail.{account}", row["id"], labels=sorted({*row["labels"], *(add or ())} - {*(remove or ())}))
    return {"modified": len(ids)}


@service.tool("List the mailbox's labels, and how many messages have each.")
def list_labels(world: World, account: str) -> object:
    labels = [label for row in world.rows(f"mail.{account}") for label in row["labels"]]
    return {"labels": [{"name": name, "messages": labels.count(name)} for name in sorted(set(labels))]}


@service.tool("Delete a message for good.", id=_ID)
def delete_message(world: World, account: str, id: str) -> object:
    world.delete(f"mail.{account}", id)
    return {"id": id, "status": "deleted"}
