"""What users bring: volumes, pictures, tables, face tracks and cohorts."""
