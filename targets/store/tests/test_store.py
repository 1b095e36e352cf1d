import pytest
from store import Refused, Store


@pytest.fixture
def items(tmp_path):
    return Store(str(tmp_path / "store.db"))


def test_a_refused_sale_leaves_the_stock(items):
    tea = items.create("tea", 2)
    with pytest.raises(Refused, match="not enough"):
        items.sell(tea.id, 3)
    assert items.all() == [tea]


def test_an_id_is_not_used_twice(items):
    gone = items.delete(items.create("tea", 1).id)
    assert items.create("rice", 1).id != gone.id
