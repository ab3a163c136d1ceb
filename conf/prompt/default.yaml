# The family's own prompt, `family.prompt`.
{}
