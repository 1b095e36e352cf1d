import base64

import pytest
from support.fake import LEGACY, MODERN, Fake, Refusal, tool
from support.inside import judge

URI = "ui://shop/cart.html"
HTML = "<!DOCTYPE html><html><body>Cart</body></html>"
PAGE = {"uri": URI, "mimeType": "text/html;profile=mcp-app", "text": HTML}


def app(page=PAGE, meta=None, **ui):
    class App(Fake):
        tools = [tool("cart") | {"_meta": meta or {"ui": {"resourceUri": URI, **ui}}}]

        def resources_read(self, params, client):
            if params["uri"] != page["uri"]:
                raise Refusal(-32602, "No such resource")
            return {"contents": [page]}

    return App


def test_an_app_by_the_rules():
    ui = {"csp": {"connectDomains": ["https://*.example.com", "wss://example.com:8443"]}, "permissions": {"camera": {}}}
    judge(app(PAGE | {"_meta": {"ui": ui}}, visibility=["model", "app"]), "apps.*").passes("apps.page-served", "apps.metadata")
    blob = {"uri": URI, "mimeType": PAGE["mimeType"], "blob": base64.b64encode(HTML.encode()).decode()}
    judge(app(blob), "apps.*").passes("apps.page-served")


@pytest.mark.parametrize(
    ("changes", "saying", "severity"),
    [
        ({"uri": "ui://shop/index.html"}, f"{URI}, but it cannot be read", "error"),
        ({"mimeType": "text/html"}, "mimeType", "error"),
        ({"mimeType": "text/html; profile=mcp-app"}, "mimeType", "warning"),
        ({"text": "dist/cart.html"}, "not HTML", "error"),
        ({"text": ""}, "not HTML", "error"),
        ({"text": "<div>Cart</div>"}, "part of a document", "warning"),
    ],
)
def test_a_page_that_a_host_cannot_show(changes, saying, severity):
    judge(app(PAGE | changes), "apps.*").fails("apps.page-served", saying, severity)


def test_a_page_on_the_web():
    judge(app(resourceUri="https://example.com/cart"), "apps.*").fails("apps.page-served", "start with ui://", "error")


@pytest.mark.parametrize("revisions", [LEGACY, [MODERN]])
def test_a_page_that_is_named_only_to_a_host_that_shows_apps(revisions):
    class Negotiating(app(PAGE | {"uri": "ui://other"})):
        def tools_list(self, params, client):
            shows = "io.modelcontextprotocol/ui" in client.capabilities.get("extensions", {})
            return {"tools": self.tools if shows else [tool("cart")]}

    Negotiating.revisions = revisions
    judge(Negotiating, "apps.*").fails("apps.page-served", "cannot be read")


@pytest.mark.parametrize(
    ("kind", "saying", "severity"),
    [
        (app(visibility="app"), "visibility", "error"),
        (app(visibility=["user"]), "visibility", "error"),
        (app(csp={}), "only from the page", "warning"),
        (app(meta={"ui/resourceUri": URI}), "deprecated", "warning"),
        (app(PAGE | {"_meta": {"ui": {"csp": {"connectDomains": "https://example.com"}}}}), "connectDomains", "error"),
        (app(PAGE | {"_meta": {"ui": {"permissions": ["camera"]}}}), "permissions", "error"),
        (app(PAGE | {"_meta": {"ui": {"csp": {"connect_domains": []}}}}), "do not know", "warning"),
        (app(PAGE | {"_meta": {"ui": {"csp": {"frameDomains": ["'self'; x"]}}}}), "no origin", "warning"),
    ],
)
def test_metadata_that_a_host_cannot_use(kind, saying, severity):
    judge(kind, "apps.*").fails("apps.metadata", saying, severity)


@pytest.mark.stack
def test_a_tool_for_the_app_alone_is_neither_shown_to_a_model_nor_judged_for_providers():
    def judged(visibility):
        own = tool("cart.refresh") | {"_meta": {"ui": {"visibility": visibility}}}
        return judge(type("App", (Fake,), {"tools": [*Fake.tools, own]}), "schema.*", "adapter.results-kept")

    judged(["app", "model"]).fails("schema.names", "cart.refresh")
    hidden = judged(["app"])
    hidden.passes("schema.names")
    assert "cart.refresh" not in hidden.facts.tools["adapter"]
    assert hidden.facts.tool_tokens == judge(Fake, "schema.token-cost").facts.tool_tokens


def test_a_scenario_that_expects_a_tool_for_the_app_alone():
    judged = judge(app(visibility=["app"]), "selection.expected", scenarios=[{"prompt": "Show the cart.", "tool": "cart"}])
    assert "visible only to its app" in judged.findings[0].message
