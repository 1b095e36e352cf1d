"""The items in stock. It knows nothing of MCP."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass


class Refused(Exception):
    """Its message is meant for whoever asked."""


@dataclass
class Item:
    id: int
    title: str
    stock: int


class Store:
    def __init__(self, path: str) -> None:
        self._path = path
        self._run("CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT, stock CHECK (stock >= 0))")

    def create(self, title: str, stock: int) -> Item:
        return self._run("INSERT INTO items (title, stock) VALUES (?, ?) RETURNING *", title, stock)[0]

    def all(self) -> list[Item]:
        return self._run("SELECT * FROM items ORDER BY id")

    def get(self, id: int) -> Item:
        return self._one("SELECT * FROM items WHERE id = ?1", id)

    def sell(self, id: int, count: int) -> Item:
        return self._one("UPDATE items SET stock = stock - ?2 WHERE id = ?1 RETURNING *", id, count)

    def delete(self, id: int) -> Item:
        return self._one("DELETE FROM items WHERE id = ?1 RETURNING *", id)

    def _one(self, statement: str, id: int, *more: object) -> Item:
        if not (found := self._run(statement, id, *more)):
            raise Refused(f"There is no item {id}.")
        return found[0]

    def _run(self, statement: str, *values: object) -> list[Item]:
        # A connection for each statement, because calls arrive on several threads.
        with closing(sqlite3.connect(self._path)) as database, database:
            try:
                return [Item(*row) for row in database.execute(statement, values)]
            except sqlite3.IntegrityError:
                raise Refused("There is not enough in stock.") from None
