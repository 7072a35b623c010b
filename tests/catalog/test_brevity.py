import ast

from pycodemode.catalog.catalog import Catalog, Listing
from pycodemode.catalog.pages import declarations, help_page, search_page
from tests.catalog.samples import STRING, obj, tool_of


def pay(name, description="Pay.", **properties):
    return {"name": name, "description": description, "inputSchema": obj(**properties)}


def test_a_huge_declaration_is_shortened_and_its_neighbours_stay_whole():
    wordy = STRING | {"description": "A long account of this field. " * 20}
    methods = [obj(**{f"field_{n}_{k}": wordy for k in range(20)}) for n in range(100)]
    huge = {
        "pay_by_union": {"method": {"anyOf": methods}, "amount": obj(currency=STRING)},
        "pay_by_enum": {"zone": {"enum": [f"zone-{n}" for n in range(9000)]}},
        "pay_in_prose": {"description": "Pay. " * 20_000},
    }
    definitions = [pay(name, **rest) for name, rest in huge.items()] + [pay("pay_simply", note=wordy)]
    catalog = Catalog([Listing("shop", None, definitions)])
    for page, limit in ((search_page(catalog, "pay"), 17_000), (declarations(catalog.tools, descriptions=False), 9000)):
        ast.parse(page)
        assert len(page) < limit
        assert "currency: str" in page and "zone:str" in page
        assert "Shortened: help(tools.shop.pay_by_union) has it all." in page
        assert "help(tools.shop.pay_simply)" not in page
    assert catalog.resolve("shop", None, "pay_simply").declaration in search_page(catalog, "pay")
    assert "field_99_19" in help_page(catalog, "shop", None, "pay_by_union")


def test_a_record_is_named_by_its_title_if_that_is_a_name():
    for title, name in (("Issue", "Issue"), ("assign_issueOutput", "AssignIssueResult"), ("An issue", "AssignIssue")):
        tool = tool_of(None, obj(id=STRING | {"title": "Id"}) | {"title": title}, name="assign_issue")
        assert f"class {name}" in tool.declaration
