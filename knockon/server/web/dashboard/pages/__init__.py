"""What each page shows. All of it comes from the API's operations, which decide what a caller may see."""
