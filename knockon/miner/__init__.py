"""From events to frequent itemsets and to rules."""
