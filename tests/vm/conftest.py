from networks import net  # noqa: F401
