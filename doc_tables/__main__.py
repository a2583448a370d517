"""`python -m doc_tables` rewrites each page whose generated regions are out of date."""

from doc_tables.markdown import ROOT, filled_page, page_modules

if __name__ == "__main__":
    for module in page_modules():
        page = ROOT / module.PAGE
        text = filled_page(module)
        if text != page.read_text(encoding="utf-8"):
            page.write_text(text, encoding="utf-8")
            print(f"Rewrote {module.PAGE}. Check that the sentences around its figures still hold.")
