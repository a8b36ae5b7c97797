"""`hookledger demo`: the real service on a scratch folder, among stand-ins for its peers."""
