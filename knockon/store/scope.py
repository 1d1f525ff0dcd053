from knockon.store.attributes import telling_of_other_hosts

__all__ = ["telling_of_other_hosts"]
