"""Results as DICOM objects, which a PACS files under the scan's own study."""
