"""Fleet breakers: fed by spans, kept in the store, and watched by agents."""
