from .core.errors import InputError as InputError
from .miner.itemsets import association_rules as association_rules
from .miner.itemsets import frequent_itemsets as frequent_itemsets
from .miner.itemsets import read_baskets as read_baskets
from .miner.rules import mine as mine
from .pmml import load_model as load_model
from .sources.options import ReadOptions as ReadOptions

__version__: str
