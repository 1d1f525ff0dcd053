from .location import StoreError as StoreError
from .store import Store as Store
