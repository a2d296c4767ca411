"""What the interop tests stand on: Java's Iceberg library, real servers and the calve binary."""
