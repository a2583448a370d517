"""The audit of whole uploads and of secure sums, with canary updates, and the verdict of all audits."""
