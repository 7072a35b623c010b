"""A CRM. It pages by number, and alone among the services declares some of its results."""

from math import ceil
from random import Random

from pycodemode.bench.schemas import Json, array, choice, integer, page_size, record, string
from pycodemode.bench.services.facts import DOMAINS, USERS, by_id, day
from pycodemode.bench.services.service import Service
from pycodemode.bench.services.world import Tables, World

STAGES = ("lead", "proposal", "negotiation", "won", "lost")
TIERS = ("starter", "business", "enterprise")
_STATUSES = ("paid", "unpaid", "void")
_OWNERS = USERS[2:7]


def _seed(rng: Random) -> Tables:
    companies: list[Json] = [
        {
            "id": f"co-{n:02}",
            "name": f"Org {n:02}",
            "domain": domain,
            "tier": rng.choice(TIERS),
            "industry": rng.choice(("retail", "logistics", "education", "health", "media")),
            "owner": rng.choice(_OWNERS),
            "billing_email": f"{rng.choice(('accounts', 'payables', 'finance'))}@{domain}",
        }
        for n, domain in enumerate(DOMAINS, 1)
    ]
    contacts = [
        {
            "id": f"ct-{n:03}",
            "company_id": company["id"],
            "email": f"contact-{n:03}@{company['domain']}",
            "role": rng.choice(("buyer", "engineer", "finance", "executive")),
        }
        for n, company in enumerate(companies * 2, 1)
    ]
    deals = [
        {
            "id": f"deal-{n:03}",
            "company_id": rng.choice(companies)["id"],
            "name": f"{rng.choice(('Renewal', 'Expansion', 'Pilot', 'Support plan'))}, {rng.randint(5, 400)} seats",
            "stage": rng.choices(STAGES, (2, 2, 2, 6, 2))[0],
            "amount": rng.randrange(2_000, 90_000, 50),
            "owner": rng.choice(_OWNERS),
            "close_date": day(rng, -120, 60),
        }
        for n in range(1, 171)
    ]
    invoices = [
        {
            "id": f"inv-{n:03}",
            "company_id": rng.choice(companies)["id"],
            "status": rng.choices(_STATUSES, (6, 4, 1))[0],
            "amount": rng.randrange(200, 12_000, 10),
            "due_date": day(rng, -70, 30),
        }
        for n in range(1, 101)
    ]
    tables = {"companies": companies, "contacts": contacts, "deals": deals, "invoices": invoices, "notes": []}
    return {name: by_id(rows) for name, rows in tables.items()}


def _page(rows: list[Json], page: int, per_page: int) -> Json:
    start = int((page - 1) * per_page)
    return {"results": rows[start : start + int(per_page)], "total": len(rows), "pages": ceil(len(rows) / per_page)}


def _page_of(**fields: Json) -> Json:
    row = record({"id": string(), "company_id": string(), "amount": integer("In US dollars"), **fields})
    return record({"results": array("", row), "total": integer(), "pages": integer()})


service = Service("crm", _seed)
_PAGING: Json = {"page": integer("The page number, from 1", minimum=1), "per_page": page_size(20, 50)}
_COMPANY = string("The company's id, such as co-07")


@service.tool(
    "List customer companies, or search them by name or domain.",
    query=string("Part of a name or domain"),
    tier=choice("Only companies on this plan", TIERS),
    **_PAGING,
)
def list_companies(world: World, query: str = "", tier: str | None = None, page: int = 1, per_page: int = 20) -> object:
    rows = world.rows("companies", tier=tier)
    return _page([row for row in rows if query.lower() in f"{row['name']} {row['domain']}".lower()], page, per_page)


@service.tool("Get one company, with its owner and billing address.", id=_COMPANY)
def get_company(world: World, id: str) -> object:
    return world.get("companies", id)


@service.tool(
    "Change a company's plan or owner.",
    id=_COMPANY,
    tier=choice("The new plan", TIERS),
    owner=string("The user id of the new owner"),
)
def update_company(world: World, id: str, tier: str | None = None, owner: str | None = None) -> object:
    return world.update("companies", id, tier=tier, owner=owner)


@service.tool("List contacts, the people at customer companies.", company_id=_COMPANY, **_PAGING)
def list_contacts(world: World, company_id: str | None = None, page: int = 1, per_page: int = 20) -> object:
    return _page(world.rows("contacts", company_id=company_id), page, per_page)


@service.tool(
    "Add a contact to a company.",
    company_id=_COMPANY,
    email=string("The contact's email address"),
    role=string("What they do there"),
)
def create_contact(world: World, company_id: str, email: str, role: str = "") -> object:
    world.get("companies", company_id)
    return world.create("contacts", world.new_id("ct"), company_id=company_id, email=email, role=role)


@service.tool(
    "List sales deals. A deal is open until it is won or lost.",
    stage=choice("Only deals at this stage", STAGES),
    owner=string("Only deals owned by this user id"),
    company_id=_COMPANY,
    **_PAGING,
    returns=_page_of(name=string(), stage=choice("", STAGES), owner=string(), close_date=string("YYYY-MM-DD")),
)
def list_deals(
    world: World,
    stage: str | None = None,
    owner: str | None = None,
    company_id: str | None = None,
    page: int = 1,
    per_page: int = 20,
) -> object:
    return _page(world.rows("deals", stage=stage, owner=owner, company_id=company_id), page, per_page)


@service.tool(
    "Update a deal. Fields that are left out stay as they are.",
    id=string("The deal's id, such as deal-012"),
    stage=choice("The new stage", STAGES),
    owner=string("The user id of the new owner"),
    amount=integer("The new amount, in US dollars", minimum=0),
)
def update_deal(
    world: World, id: str, stage: str | None = None, owner: str | None = None, amount: int | None = None
) -> object:
    world.update("deals", id, stage=stage, owner=owner, amount=amount)
    return {"id": id, "updated": True}


@service.tool(
    "List invoices.",
    status=choice("Only invoices with this status", _STATUSES),
    company_id=_COMPANY,
    **_PAGING,
    returns=_page_of(status=choice("", _STATUSES), due_date=string("YYYY-MM-DD")),
)
def list_invoices(
    world: World, status: str | None = None, company_id: str | None = None, page: int = 1, per_page: int = 20
) -> object:
    return _page(world.rows("invoices", status=status, company_id=company_id), page, per_page)


@service.tool("Void an invoice, so that it can no longer be paid.", id=string("The invoice's id, such as inv-012"))
def void_invoice(world: World, id: str) -> object:
    return world.update("invoices", id, status="void")


@service.tool("Attach a note to a company's record.", company_id=_COMPANY, body=string("The note's text"))
def create_note(world: World, company_id: str, body: str) -> object:
    world.get("companies", company_id)
    return {"id": world.create("notes", world.new_id("note"), company_id=company_id, body=body)["id"], "created": True}
