"""Everything on one machine: real processes going wrong and being fixed."""
