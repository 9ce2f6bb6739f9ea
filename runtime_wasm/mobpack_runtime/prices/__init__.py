"""What a model call costs. The platform supplies the table, so this holds no price itself."""
