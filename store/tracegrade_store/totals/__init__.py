"""What runs add to the totals that are limited per user or tenant."""
