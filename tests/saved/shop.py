"""A server with state, random ids and times. SHOP_BUGS changes it, and a write leaves a file in its working folder."""

import json
import os
import time
import uuid
from pathlib import Path

from support.fake import MODERN, Fake, text, tool
from support.hosts import main

BUGS = os.environ.get("SHOP_BUGS", "")


class Shop(Fake):
    revisions = [MODERN]
    capabilities = {"tools": {}}
    tools = [
        tool("create_item", safe=False, title="string"),
        tool("get_item", id="string"),
        tool("list_items", order={"type": "string", "enum": ["oldest", "newest"]}),
        tool("delete_item", safe=False, id="string"),
        *([tool("count_items")] if "counts" in BUGS else []),
    ]
    items = {}

    def run_create_item(self, title):
        Path("written").touch()
        id = str(uuid.uuid4())
        file = f"{os.environ['SHOP_DATA']}/{id}.json"
        self.items[id] = {"id": id, "title": title, "made": time.strftime("%Y-%m-%d %H:%M %Z"), "file": file}
        return text(json.dumps(self.items[id] | {"api_key": os.environ["SHOP_API_KEY"]}))

    def run_get_item(self, id):
        if "dies" in BUGS:
            self.exit(3)
        return text(json.dumps(self.items[id])) if id in self.items else text(f"There is no item {id}", is_error=True)

    def run_list_items(self, order):
        titles = [item["title"] for item in self.items.values()]
        return text(json.dumps({"titles": titles[::-1] if order == "newest" else titles}))

    def run_delete_item(self, id):
        if id not in self.items:
            return text(f"There is no item {id}", is_error=True)
        if "keeps" not in BUGS:
            del self.items[id]
        return text("Deleted")

    def run_count_items(self):
        return text(len(self.items))


if __name__ == "__main__":
    main(Shop)
