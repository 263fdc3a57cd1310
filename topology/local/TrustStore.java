/** Writes the certificates of a PEM file as a Java trust store. Usage: java TrustStore.java PEM STORE */
void main(String[] paths) throws Exception {
    var store = KeyStore.getInstance("JKS");
    store.load(null);
    for (var each : CertificateFactory.getInstance("X.509").generateCertificates(new FileInputStream(paths[0]))) {
        store.setCertificateEntry("authority-" + store.size(), each);
    }
    try (var out = new FileOutputStream(paths[1])) {
        store.store(out, new char[0]);
    }
}
